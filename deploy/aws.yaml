AWSTemplateFormatVersion: "2010-09-09"
Description: The security group and the two instance profiles that hatesift's cluster.yaml names.

Parameters:
  Vpc:
    Type: AWS::EC2::VPC::Id
  SshFrom:
    Type: String
    Description: The private addresses from which you run `ray up`, such as 172.31.0.0/16.
    AllowedPattern: '(10(\.\d+){3}/([89]|[12]\d|3[012]))|((172\.(1[6-9]|2\d|3[01])|192\.168|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(\.\d+){2}/(1[6-9]|2\d|3[012]))'
    ConstraintDescription: must be a range of private addresses
  Bucket:
    Type: String
    Description: The bucket that holds your data and HATESIFT_STORAGE.

Resources:
  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The Ray nodes of hatesift
      VpcId: {Ref: Vpc}
      SecurityGroupIngress:
        - {Description: The launcher, IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      Description: Ray and NCCL choose their ports freely
      GroupId: {Ref: Nodes}
      SourceSecurityGroupId: {Ref: Nodes}
      IpProtocol: "-1"

  EveryNode:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:GetBucketLocation"]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}"}
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}/*"}
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/hatesift/*"}
          - Effect: Allow
            Action: ecr:GetAuthorizationToken
            Resource: "*"
          - Effect: Allow
            Action: ["ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer", "ecr:BatchCheckLayerAvailability"]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:ecr:${AWS::Region}:${AWS::AccountId}:repository/hatesift"}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [{Ref: EveryNode}]
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: hatesift-worker
      Roles: [{Ref: WorkerRole}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [{Ref: EveryNode}]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:DescribeInstances", "ec2:DescribeInstanceTypes", "ec2:RunInstances"]
                Resource: "*"
              # It may tag what it starts, and retag or end only the nodes of the cluster named hatesift.
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": hatesift}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
              # An account's first spot request makes this role.
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
              # To look up the machine image.
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/deeplearning/*"}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: hatesift-head
      Roles: [{Ref: HeadRole}]

Outputs:
  SecurityGroup:
    Description: YOUR-SECURITY-GROUP in cluster.yaml
    Value: {"Fn::GetAtt": [Nodes, GroupId]}
